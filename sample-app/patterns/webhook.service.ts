import { Injectable } from '@nestjs/common';
import {
  type Order,
  OrderRepository,
} from '../shop/order.repository.js';
import type { Payment } from './payment.js';

/** Unsafe: every delivery of one payment makes an order. */
@Injectable()
export class WebhookService {
  constructor(private readonly orders: OrderRepository) {}

  onPaid(payment: Payment): Promise<Order> {
    return this.orders.add(payment.productId);
  }
}
